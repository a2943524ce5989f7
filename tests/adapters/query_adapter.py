"""A platform that signs in the query string and wants an access token, as WeCom does."""

from gateway import Account, Adapter, Message, Never, Origin, Rejected, Retry, Token, Unknown, same_secret


class Settings(Account):
    api_base: Origin


class SignedInQuery(Adapter):
    Settings = Settings

    def __init__(self, settings, host):
        super().__init__(settings, host)
        self._token = Token(self._fetch_token)

    async def _fetch_token(self):
        found = (await self.host.request("GET", f"{self.settings.api_base}/token")).json
        return found["access_token"], found["expires_in"]

    def verify(self, delivery):
        if not same_secret(delivery.query.get("signature"), "right"):
            raise Rejected
        return delivery.json()

    async def parse(self, event):
        return [Message(provider=self.host.provider, account_id="a", session_key="s", sender="ada", **event)]

    async def send(self, reply):
        def post(token):
            return self.host.request("POST", f"{self.settings.api_base}/send?token={token}", json={"text": reply.text})

        def expired(response):
            return response.json.get("errcode") == 42001

        code = (await self._token.use(post, expired)).json.get("errcode")
        if code != 0:
            raise {45009: Retry, 42001: Retry, 40003: Never}.get(code, Unknown)(f"errcode {code}")
