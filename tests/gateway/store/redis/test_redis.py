"""What is particular to Redis."""

import subprocess

import pytest
import redis

from tests.support.balancer import Forwarder
from tests.support.process import run_with
from tests.support.waiting import free_port, program, until


async def test_a_full_redis_refuses_messages_and_finishes_those_it_has(serve, start_redis, fakes):
    await start_redis().follow((database := start_redis()).port)
    server = await serve(store=database.url, history=0.5, account={"ttl": 0.5})
    await server.deliver(fakes.feishu.message("block"))
    with redis.Redis(port=database.port) as client:
        client.config_set("maxmemory", 1)
    assert [(await server.post(fakes.feishu.message("hi"))).status, (await server.get("/readyz")).status] == [503, 503]
    server.open_gate()
    assert await fakes.feishu.sees(1) == ["unblocked"]
    await server.reaches()


async def test_all_keys_share_a_hash_tag_and_history_leaves_none_behind(serve, start_redis, fakes):
    database = start_redis()
    server = await serve(store=database.url, history=0.5, account={"ttl": 0.5, "buttons": True})
    await server.deliver(fakes.whatsapp.message("approve now"))
    await server.deliver(fakes.whatsapp.tap((await fakes.whatsapp.sees(2))[1], "Yes"))
    await fakes.whatsapp.sees(3)
    await server.reaches()
    with redis.Redis(port=database.port, decode_responses=True) as client:
        await until(lambda: not client.keys("*conversation*"))
        keys = [*client.scan_iter()]
        assert all(key.startswith("{once}:") for key in keys)
        kept = [key[7:] for key in keys if client.ttl(key) == -1]
        assert client.zcard("{once}:2:lastword:by:due:purge") == 1  # it runs out after a week
        assert sorted(key for key in kept if "lastword" not in key) == [
            "2:contact:by:due:purge",  # which number they wrote to is kept for longer
            "2:contact:whatsapp|@main|user:15550002222",
            "2:contact:whatsapp|@main|user:US.chat1",
            "2:last-id",
            "2:origin:origin",
            "2:profile:by:all",
            *(f"2:profile:{name}/main" for name in sorted(server.config["channels"])),
            "2:writers",
            "backlog",
            "format",
        ]
        client.set("{once}:format", 99)
    assert "upgrade once-gateway" in (await server.cli("check")).err


@pytest.mark.parametrize("setting", [("maxmemory-policy", "allkeys-lru"), ("appendonly", "no"), ("appendfsync", "no")])
async def test_a_redis_that_evicts_or_forgets_is_refused_unless_the_risk_is_accepted(start_redis, tmp_path, setting):
    url = start_redis(f"--{setting[0]}", setting[1]).url
    for name in ("serve", "check"):
        result = await run_with(tmp_path, name, store=url)
        assert (result.code, f"{setting[0]} is {setting[1]}" in result.err) == (2, True)
    assert (await run_with(tmp_path, "check", store=url, redis={"accept_data_loss": True})).code == 0


async def test_tls_and_an_acl_user_by_url_who_must_see_the_settings(start_redis, serve, fakes, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = program("openssl", hint="apt install openssl")
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = f"--tls-port {port} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no"
    user = "--user bot on >redis-s3cret ~{once}:* &{once}:* +@all -@dangerous"
    database = start_redis(*tls.split(), *user.split(), "--requirepass", "other")
    url = f"rediss://bot:redis-s3cret@127.0.0.1:{port}/0?ssl_ca_certs={certificate}"
    assert "give its user +info and +config|get" in (await run_with(tmp_path, "check", store=url)).err
    redis.Redis(port=database.port, password="other", protocol=2).execute_command(
        "ACL", "SETUSER", "bot", "+info", "+config|get"
    )
    server = await serve(store=f"{url}&protocol=3&decode_responses=true")
    await server.deliver(fakes.feishu.message("hi"))
    assert await fakes.feishu.sees(1) == ["re: hi"]
    wrong = await run_with(tmp_path, "check", store=url.replace("redis-s3cret", "wrong-s3cret"))
    assert (wrong.code, "s3cret" in wrong.err) == (3, False)


async def test_everysec_is_waited_for_where_it_can_be_and_refused_elsewhere(start_redis, configure, fakes):
    database = start_redis("--appendfsync", "everysec")
    server = configure(store=database.url)
    if database.client.info()["redis_version"].startswith("7.0."):
        assert "set it to always" in (await server.cli("check")).err
        return
    await (await server.start()).deliver(fakes.web.message("hi"))
    assert database.client.info("commandstats")["cmdstat_waitaof"]["calls"]


async def test_after_a_switchover_it_finds_the_new_primary(start_redis, serve, fakes):
    old, new = start_redis(), start_redis()
    await new.follow(old.port)
    async with Forwarder(old.port) as address:
        server = await serve(store=f"redis://127.0.0.1:{address.port}")
        await server.deliver(first := fakes.web.message("one", wait=30))
        new.client.replicaof("NO", "ONE")
        await old.follow(new.port)
        assert "gateway_store_up 0.0" in await server.admin("/metrics")
        address.target = new.port

        async def is_up():
            return "gateway_store_up 1.0" in await server.admin("/metrics")

        await until(is_up)
        for delivery in (first, fakes.web.message("two", wait=30)):
            await server.deliver(delivery)
        assert server.runs == ["one", "two"]


async def test_a_replica_that_was_seen_is_waited_for_even_after_a_restart(start_redis, serve, fakes):
    primary, replica = start_redis(), start_redis()
    await replica.follow(primary.port)
    server = await serve(store=primary.url)
    await server.deliver(fakes.web.message("one", wait=30))
    replica.kill()
    assert (await server.post(fakes.web.message("two"))).status == 503
    primary.kill()
    primary.start()
    assert "0 of 1 replicas" in (await server.cli("check")).err
    assert server.runs == ["one"]
    server.config["redis"] = {"replicas": 0}
    await server.crash()
    await server.deliver(fakes.web.message("three", chat="other", wait=30))
