import json
import re
import shutil
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from support.command import tauwatch
from support.pipeline import Process, wait_for
from support.training import payments, saved


def fetch(url, method="GET", **headers):
    with build_opener(ProxyHandler({})).open(Request(url, headers=headers, method=method), timeout=30) as answer:
        return answer.read().decode()


def address(process):
    found = wait_for(lambda: re.search(r"http://[\d.]+:\d+", process.output) or process.poll() is not None)
    assert process.poll() is None, process.output
    return found[0]


def test_a_scorer_and_the_monitor_serve_what_they_did(pipeline, cards):
    pipeline.send(cards.records[:500])
    scorer = pipeline.start("consume", "--model", cards.model, "--metrics-port", 0)
    monitor = pipeline.start("monitor", "--port", 0, env={"TAUWATCH_TOKEN": "sesame"})
    handled = f'tauwatch_process_records_total{{pipeline="{pipeline.name}"}} 500.0'
    for process in (scorer, monitor):
        url = address(process)
        wait_for(lambda url=url: handled in fetch(url + "/metrics", Authorization="Bearer sesame"))
        assert fetch(url + "/healthz") == "ok\n"
    with pytest.raises(HTTPError, match="401"):
        fetch(url + "/metrics")
    assert f"{len(cards.alerted(500))} alerts waiting" in fetch(url + "/queue", Authorization="Bearer sesame")
    for process in (scorer, monitor):
        process.stop()
        assert "sesame" not in process.output


@pytest.mark.parametrize(
    "command", [("monitor", "--port", 0, "--host"), ("consume", "--metrics-port", 0, "--metrics-host")]
)
def test_a_service_refuses_the_network_without_a_token(pipeline, command):
    assert "needs a token" in pipeline.run(*command, "0.0.0.0", env={"TAUWATCH_TOKEN": ""}, status=2).stderr


def test_the_demo_stays_up_with_its_monitor_running(tmp_path):
    file = saved(payments(rows=1500, days=45, fraud_rate=0.2).drop(columns="card_id"), tmp_path / "payments.csv")
    demo = Process(["demo", file, "--serve", "--port", 0], {})
    try:
        url = address(demo)
        wait_for(lambda: "watching" in fetch(url + "/pipeline"))
        wait_for(lambda: "No scorer" not in fetch(url + "/pipeline"))
        assert "A replay stopped" not in fetch(url + "/pipeline")
        press = re.search('action="(verdict[^"]*)"', fetch(url + "/queue"))[1].replace("&amp;", "&")
        assert "is marked fraud" in fetch(f"{url}/{press}", "POST")
        demo.stop()
    finally:
        demo.crash()


def test_a_backtests_report_draws_with_no_network(cards, page, tmp_path):
    file, report = shutil.copy(cards.file, tmp_path / "<img src=x>.parquet"), tmp_path / "report.html"
    run = ("backtest", file, "--model", cards.model, "--scenario", "outage", "--report")
    assert "would overwrite" in tauwatch(*run, file, status=2).stderr
    result, asked = json.loads(tauwatch(*run, report, "--json").stdout), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text("Backtest of <img src=x>.parquet")
    expect(page.locator(".figure .cartesianlayer")).to_have_count(5)
    expect(page.locator("#cost .legend")).to_contain_text("Injected")
    costs = [f"{strategy['cost']:,.0f}" for strategy in result["strategies"]]
    expect(page.locator("#strategies b")).to_have_text(costs)
    assert page.locator("#flags article").count() == len(result["flags"]) > 0
    assert asked == [report.as_uri()]
