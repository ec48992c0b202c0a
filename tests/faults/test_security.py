"""Kafka with SASL, TLS and ACLs, and Redis with TLS and a password."""

import subprocess
from itertools import compress
from typing import NamedTuple

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from support.pipeline import Pipeline, chargeback, wait_for
from support.private_redis import free_port
from support.proxies import CUT, Api, KafkaProxy
from support.servers import CLIENTS, Servers, need
from tauwatch.domain import ServerUnavailable, TauwatchError
from tauwatch.stream.kafka import KafkaSettings, connect
from tauwatch.stream.redis.client import Store

PASSWORD, WRONG = "right-s3cret", "wrong-s3cret"
LISTENERS = (
    "PLAINTEXT://127.0.0.1:{{kafka}},CONTROLLER://127.0.0.1:{{controller}},"
    "SASL_SSL://127.0.0.1:{tls},SASL_PLAINTEXT://127.0.0.1:{clear}"
)
BROKER = f"""
listeners={LISTENERS}
advertised.listeners={LISTENERS}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={{plain}} required user_scorer="{PASSWORD}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config={{plain}} required user_shop="{PASSWORD}";
ssl.keystore.type=PEM
ssl.keystore.location={{keystore}}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:scorer
"""
SHOP = {
    "security.protocol": "SASL_PLAINTEXT",
    "sasl.mechanism": "PLAIN",
    "sasl.username": "shop",
    "sasl.password": PASSWORD,
}
"""A user who may do only what an ACL allows."""


class Secured(NamedTuple):
    servers: Servers
    tls: str
    clear: str


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """ours.crt and theirs.crt, both for 127.0.0.1, with their keys."""
    need("openssl")
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("ours", "theirs"):
        request = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout {name}.key -out {name}.crt -subj /CN={name}"
        )
        subprocess.run(
            [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
        )
    (folder / "ours.pem").write_text((folder / "ours.key").read_text() + (folder / "ours.crt").read_text())
    return folder


@pytest.fixture(scope="module")
def secured(certificates):
    """Servers whose broker also has two listeners that ask for a login, and their addresses."""
    need("java", "mvn", "redis-server")
    tls, clear, properties = free_port(), free_port(), certificates / "broker.properties"
    plain, keystore = "org.apache.kafka.common.security.plain.PlainLoginModule", certificates / "ours.pem"
    properties.write_text(BROKER.format(tls=tls, clear=clear, plain=plain, keystore=keystore))
    pair = Servers(certificates / "services").up("--kafka-properties", properties)
    try:
        admin = AdminClient({"bootstrap.servers": pair.kafka})
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion("scorer", scram, PASSWORD.encode())])[
            "scorer"
        ].result()
        yield Secured(pair, f"127.0.0.1:{tls}", f"127.0.0.1:{clear}")
    finally:
        pair.down("--wipe")


def assert_refused(done, cause):
    output = done.stdout + done.stderr
    assert cause in output.lower(), output
    assert "s3cret" not in output


@pytest.mark.parametrize("client", CLIENTS)
def test_kafka_with_sasl_and_tls(secured, certificates, cards, tmp_path, client):
    pair, address, _ = secured
    config = tmp_path / "client.properties"
    config.write_text(
        f"# shared by both clients\nbootstrap.servers={address}\n"
        "security.protocol=sasl_ssl\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=scorer\n"
        f"sasl.password={PASSWORD}\nssl.ca.location={certificates / 'ours.crt'}\nclient.id=mine\nlinger.ms=7\n"
    )
    secure = ["--kafka", address, "--kafka-config", config]
    with Pipeline(pair.env, Store.connect(pair.redis, client), cards, client) as pipeline:
        pipeline.run("replay", cards.file, "--all-rows", "--speed", "max", *secure)
        consume = ["consume", "--model", cards.model, "--until-drained", *secure]
        # Fresh, since a client that is still closing can crash the interpreter's shutdown.
        pipeline.run(*consume, env={"TAUWATCH_KAFKA_SASL_MECHANISM": "PLAIN"}, fresh=True)
        assert pipeline.alerted() == cards.alerted()
        wrong = {"TAUWATCH_KAFKA_SASL_PASSWORD": WRONG}
        assert_refused(pipeline.run(*consume, env=wrong, status=2, fresh=True), "authentication")
        theirs = {"TAUWATCH_KAFKA_SSL_CA_LOCATION": str(certificates / "theirs.crt")}
        assert_refused(pipeline.run(*consume, env=theirs, status=2, fresh=True), "certificate")
        config.write_text(f"sasl.password={PASSWORD}\nsasl.pasword={PASSWORD}\n")
        assert_refused(pipeline.run(*consume, status=2), "sasl.pasword")


def allow(secured, kind, name, *operations, pattern=ResourcePatternType.LITERAL):
    admin = AdminClient({"bootstrap.servers": secured.servers.kafka})
    bindings = [
        AclBinding(kind, name, pattern, "User:shop", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for operation in operations
    ]
    for answer in admin.create_acls(bindings).values():
        answer.result()


def allows(ask):
    """A broker learns of an ACL a moment after it was made."""
    try:
        return ask()
    except TauwatchError:
        return False


@pytest.mark.parametrize("client", CLIENTS)
def test_reading_its_own_topics_and_the_pipelines_groups_is_all_that_a_shop_needs(secured, cards, tmp_path, client):
    name, payments, disputes = f"fraud-{client}", f"payments-{client}", f"disputes-{client}"
    config = tmp_path / "shop.properties"
    config.write_text("".join(f"{setting}={value}\n" for setting, value in SHOP.items()))
    as_shop = ["--kafka", secured.clear, "--kafka-config", config]
    with (
        Pipeline(secured.servers.env, Store.connect(secured.servers.redis, name), cards, client) as pipeline,
        connect(KafkaSettings(secured.clear, client, SHOP)) as kafka,
    ):
        pipeline.send([*cards.records[:200], b"junk"], payments)
        pipeline.send([], disputes)
        missed = list(compress(cards.records, ~cards.alerts))[:2]
        allow(secured, ResourceType.GROUP, f"{name}.", "READ", pattern=ResourcePatternType.PREFIXED)
        for topic in (payments, disputes):
            allow(secured, ResourceType.TOPIC, topic, "READ")
        wait_for(lambda: allows(lambda: kafka.describe(disputes)))

        consume = ["consume", "--model", cards.model, "--topic", payments, "--from", "earliest", *as_shop]
        assert len(pipeline.json(*consume, "--dry-run")) == 10
        assert pipeline.json(*consume, "--until-drained") == {"records": 201}
        # A client hears only after a while that it may not use a group, so the monitor must outlast one label.
        monitor = pipeline.start("monitor", "--labels-topic", disputes, *as_shop)
        for number, record in enumerate(missed, 1):
            pipeline.send([chargeback(record, days=0)], disputes)
            wait_for(lambda cost=20 * number: monitor.poll() is not None or pipeline.status().cost.booked >= cost)
        monitor.stop()
        exported = pipeline.json("export", "--out", tmp_path / "rows.csv", *as_shop)
        assert (exported["rows"], exported["frauds"]) == (200, 2)
        assert pipeline.json("dead", "retry", *as_shop)["still_dead"] == 1

        group = f"{name}.scorers"
        assert sum(kafka.committed(group)[payments].values()) == 201
        assert (kafka.retention(payments), kafka.forget_group(group)) == (None, False)
        for forbidden in (lambda: kafka.committed("another"), lambda: kafka.describe("another")):
            with pytest.raises(TauwatchError, match=r"(?i)authoriz") as refused:
                forbidden()
            assert not isinstance(refused.value, ServerUnavailable)
        allow(secured, ResourceType.GROUP, f"{name}.", "DELETE", pattern=ResourcePatternType.PREFIXED)
        allow(secured, ResourceType.TOPIC, payments, "DESCRIBE_CONFIGS")
        assert wait_for(lambda: kafka.retention(payments)).seconds == 3600
        assert kafka.forget_group(group)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("api", [Api.SASL_HANDSHAKE, Api.SASL_AUTHENTICATE])
def test_a_connection_cut_during_the_login_is_no_wrong_password(secured, client, api):
    allow(secured, ResourceType.TOPIC, "missing", "DESCRIBE")
    with KafkaProxy(secured.clear) as proxy:
        proxy.strike(api, CUT, times=3)
        with connect(KafkaSettings(proxy.servers, client, SHOP)) as kafka:
            assert kafka.retention("missing") is None
        assert len(proxy.edited) == 3


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sasl.mechanism": "OAUTHBEARER"}, "OAUTHBEARER.*tokens"),
        ({"sasl.mechanism": "SCRAM-SHA-256"}, "(?i)mechanism"),
        ({"sasl.password": WRONG}, "(?i)authentication"),
        ({"sasl.password": None}, "sasl.password"),
        ({"security.protocol": "SASL"}, "security.protocol"),
        ({"security.protocol": "SASL_SSL", "ssl.ca.location": "missing.pem"}, "ssl"),
    ],
    ids=["no tokens", "other mechanism", "wrong password", "no password", "no such protocol", "no such file"],
)
def test_a_login_that_cannot_work_is_no_outage(secured, client, settings, cause):
    given = {name: value for name, value in (SHOP | settings).items() if value}
    with (
        pytest.raises(TauwatchError, match=cause) as refused,
        connect(KafkaSettings(secured.clear, client, given)) as kafka,
    ):
        kafka.describe("payments")
    assert not isinstance(refused.value, ServerUnavailable)
    assert "s3cret" not in str(refused.value)


def test_a_token_service_that_is_away_is_named(secured, monkeypatch):
    monkeypatch.setattr("tauwatch.stream.kafka.timeouts.REQUEST_SECONDS", 3)
    oidc = {"method": "oidc", "client.id": "shop", "client.secret": PASSWORD}
    oidc["token.endpoint.url"] = f"http://127.0.0.1:{free_port()}/token"
    given = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
    given |= {f"sasl.oauthbearer.{name}": value for name, value in oidc.items()}
    with (
        connect(KafkaSettings(secured.clear, "confluent", given)) as kafka,
        pytest.raises(ServerUnavailable, match="token"),
    ):
        kafka.describe("payments")


def test_redis_with_tls_and_a_password(pipeline, certificates, cards, private_redis):
    tls = [
        "--tls-cert-file",
        certificates / "ours.crt",
        "--tls-key-file",
        certificates / "ours.key",
        "--tls-auth-clients",
        "no",
    ]
    port = private_redis(*tls, "--requirepass", PASSWORD, port_option="--tls-port").port

    def url(password=PASSWORD, authority="ours"):
        return f"rediss://:{password}@127.0.0.1:{port}/0?ssl_ca_certs={certificates / authority}.crt"

    pipeline.send(cards.records[:500])
    consume = ["consume", "--model", cards.model, "--until-drained", "--redis"]
    assert "s3cret" not in pipeline.run(*consume, url()).stderr
    assert pipeline.json("status", "--redis", url())["alerts"] == len(cards.alerted(500))
    assert_refused(pipeline.run(*consume, url(password=WRONG), status=2), "password")
    assert_refused(pipeline.run(*consume, url(authority="theirs"), status=2), "certificate")
    assert_refused(pipeline.run("status", "--redis", url(password="s3cret/#s3cret"), status=2), "url")
    assert_refused(pipeline.run("status", "--redis", url() + "&pasword=s3cret", status=2), "pasword")


@pytest.mark.parametrize("client", CLIENTS)
def test_servers_that_are_not_there_end_a_command_with_their_address(pipeline, cards, client):
    nobody = f"127.0.0.1:{free_port()}"
    assert nobody in pipeline.run("status", "--redis", f"redis://{nobody}", status=2).stderr
    assert (
        nobody
        in pipeline.run("consume", "--model", cards.model, "--kafka", nobody, "--client", client, status=2).stderr
    )
