"""Kafka with SASL over TLS, and Redis with TLS and a password."""

import subprocess

import pytest
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from support.pipeline import Pipeline
from support.private_redis import free_port
from support.servers import CLIENTS, Servers, need
from tauwatch.stream.store import Store

PASSWORD, WRONG = "right-s3cret", "wrong-s3cret"
BROKER = """
listeners=PLAINTEXT://127.0.0.1:{{kafka}},CONTROLLER://127.0.0.1:{{controller}},SASL_SSL://127.0.0.1:{port}
advertised.listeners=PLAINTEXT://127.0.0.1:{{kafka}},CONTROLLER://127.0.0.1:{{controller}},SASL_SSL://127.0.0.1:{port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_scorer="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location={keystore}
"""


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
    """Servers whose broker also has a secured listener, and that listener's address."""
    need("java", "mvn", "redis-server")
    port, properties = free_port(), certificates / "broker.properties"
    security, keystore = "org.apache.kafka.common.security", certificates / "ours.pem"
    properties.write_text(BROKER.format(port=port, security=security, password=PASSWORD, keystore=keystore))
    pair = Servers(certificates / "services").up("--kafka-properties", properties)
    try:
        admin = AdminClient({"bootstrap.servers": pair.kafka})
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion("scorer", scram, PASSWORD.encode())])[
            "scorer"
        ].result()
        yield pair, f"127.0.0.1:{port}"
    finally:
        pair.down("--wipe")


def assert_refused(done, cause):
    output = done.stdout + done.stderr
    assert cause in output.lower(), output
    assert "s3cret" not in output


@pytest.mark.parametrize("client", CLIENTS)
def test_kafka_with_sasl_and_tls(secured, certificates, cards, tmp_path, client):
    pair, address = secured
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
        pipeline.run(*consume, env={"TAUWATCH_KAFKA_SASL_MECHANISM": "PLAIN"})
        assert pipeline.alerted() == cards.alerted()
        assert_refused(pipeline.run(*consume, env={"TAUWATCH_KAFKA_SASL_PASSWORD": WRONG}, status=2), "authentication")
        theirs = {"TAUWATCH_KAFKA_SSL_CA_LOCATION": str(certificates / "theirs.crt")}
        assert_refused(pipeline.run(*consume, env=theirs, status=2), "certificate")
        config.write_text(f"sasl.password={PASSWORD}\nsasl.pasword={PASSWORD}\n")
        assert_refused(pipeline.run(*consume, status=2), "sasl.pasword")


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
