// Lets the console's open tabs share a sign-in, so that the token need not be stored beyond them.
import { session } from "./api.js";

export function shareSignIn(signIn) {
  const channel = new BroadcastChannel(`once-gateway ${location.pathname}`), me = Math.random();
  channel.onmessage = ({ data: { asker, to, token, signedOut } }) => {
    if (asker && session.me && typeof session.token === "string") channel.postMessage({ to: asker, token: session.token });
    else if (to === me && !session.token) signIn(token);
    else if (signedOut && signedOut === session.token) signIn("");
  };
  return {
    ask: () => channel.postMessage({ asker: me }),
    signOut: () => channel.postMessage({ signedOut: session.token }),
  };
}
