import re
import subprocess

import yaml
from click.testing import CliRunner
from support import needs

from rackwatch.cli.main import main
from rackwatch.controller.store.state import AgentStatus, Status, save_status


def promtool(*arguments, text=None):
    command = [needs.program("promtool"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def rules():
    return CliRunner().invoke(main, ["web", "--prometheus-rules"]).output


def test_metrics_need_no_token_and_name_no_job_or_user(site, visit):
    status = Status(minute=1200, agents={"r001": AgentStatus(dropped=3)}, refused={"key": 2})
    site.write(lambda db: save_status(db, status))
    text = visit(site).get("/metrics").text
    for line in (
        "rackwatch_last_minute_timestamp_seconds 1200.0",
        'rackwatch_agent_dropped_summaries_total{rack="r001"} 3.0',
        'rackwatch_open_alerts{kind="job_excess_power",tier="CRITICAL"} 1.0',
        'rackwatch_refused_messages_total{reason="key"} 2.0',
    ):
        assert line in text.splitlines()
    assert "user1" not in text and "lammps" not in text
    promtool("check", "metrics", text=text)


def test_the_rules_and_the_docs_speak_of_metrics_that_exist(site, visit):
    served = set(re.findall(r"# TYPE (rackwatch_\w+)", visit(site).get("/metrics").text))
    assert set(re.findall(r"rackwatch_\w+", rules())) <= served
    docs = (needs.CHECKOUT / "docs/metrics.md").read_text()
    assert set(re.findall(r"rackwatch_\w+", docs)) == served


def test_the_rules_fire_for_a_dead_or_stalled_controller_and_not_for_a_sound_one(tmp_path):
    (tmp_path / "rules.yml").write_text(rules())
    promtool("check", "rules", str(tmp_path / "rules.yml"))

    def case(firing, up="1+0x40", minute="0+60x40", waiting="0+0x40", dropped="0+0x40"):
        series = {
            'up{job="rackwatch"}': up,
            "rackwatch_last_minute_timestamp_seconds": minute,
            "rackwatch_outbox_waiting": waiting,
            'rackwatch_agent_dropped_summaries_total{rack="r01"}': dropped,
        }
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": v} for name, v in series.items() if v],
            "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": samples}],
        }

    cases = [
        case([]),
        case([], up="1+0x27 0 0 0 1+0x10"),
        case(["RackwatchDown"], up="1+0x10 0+0x30"),
        case(["RackwatchDown"], up=None),
        case(["RackwatchStalled"], minute="0+60x5 300+0x35"),
        case(["RackwatchCannotPage"], waiting="0+0x10 2+0x30"),
        case(["RackwatchLosingData"], dropped="0+0x20 5+0x20"),
    ]
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "tests": cases}))
    promtool("test", "rules", str(tmp_path / "cases.yml"))
