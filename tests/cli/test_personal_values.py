"""From a table with people in it to Kafka, Redis and the terminal."""

from support.people import PERSONAL, people
from support.training import saved


def test_included_names_read_as_hidden_and_reach_neither_redis_nor_a_log(pipeline, tmp_path):
    frame = people()
    file, model = saved(frame, tmp_path / "people.csv"), tmp_path / "model.tauwatch"
    runs = [
        pipeline.run("train", file, "--out", model, "--engine", "xgboost", "--trees", 10, "--include", "Inhaber"),
        pipeline.run("replay", file, "--model", model, "--speed", "max", "--send", "Vorname"),
        pipeline.run("consume", "--model", model, "--until-drained"),
        pipeline.run("alerts", "tail", "-n", 1000),
    ]
    assert "Inhaber = hidden" in runs[-1].stdout
    alerts = str(pipeline.stream("alerts"))
    assert '"hidden":true' in alerts
    text = alerts + "".join(run.stdout + run.stderr for run in runs)
    assert not [value for value in {*frame.Vorname, *frame.card_id} if value in text]

    topic = b"".join(value for page in pipeline.kafka.read_all(pipeline.topics.transactions) for value in page.values)
    assert [name for name in PERSONAL if name.encode() in topic] == ["Inhaber", "Vorname"]
    assert b"4929000" not in topic
    assert "'Rufnummer', 'Breitengrad'" in runs[1].stderr
