"""The decision log's page, in headless Chromium."""

import os
import re
import subprocess

from support.harness import run, serving
from support.teaching import Agent

HOSTILE = (
    '</table><script>document.title = "run"</script><img src=x onerror="document.title=`run`">'
)


def rendered(page, fragment, folder):
    options = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    options += ["--disable-component-update", "--disable-sync", f"--user-data-dir={folder}/profile"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = ["chromium", *options, "--dump-dom", f"{page.as_uri()}#{fragment}"]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def visible_traces(dom):
    rows = re.findall(r"<tr([^>]*)><td><code>(.*?)</code>", dom)
    return [trace for attributes, trace in rows if "hidden" not in attributes]


def test_mistakes_are_findable_and_text_stays_text(short_tmp):
    config = '[[rules]]\nphrase = "parcel"\ndecision = "call_tool"\ntool = "track_parcel"\n'
    config += "[shadow]\nenabled = true"
    with serving(short_tmp, config=config) as (_, client):
        agent = Agent(client, HOSTILE)
        agent.report(agent.ask("parcel", trace_id="sound"), tool_name="track_parcel")
        agent.report(
            agent.ask(f"parcel {HOSTILE}", trace_id="wrong-1"),
            tool_name=HOSTILE,
            args={HOSTILE: HOSTILE},
        )
        agent.report(agent.ask("parcel 快递", trace_id="wrong-2"), False, tool_name="track_parcel")
        agent.ask("other", trace_id=HOSTILE)
    page = short_tmp / "page.html"
    assert run("report", short_tmp, "-o", page).returncode == 0
    dom = rendered(page, "", short_tmp)
    assert visible_traces(dom) == ["wrong-2", "wrong-1"] and '<b id="total">4</b>' in dom
    assert "<title>edge-judge: decisions</title>" in dom and "<img" not in dom
    assert "parcel &lt;/table&gt;&lt;script&gt;" in dom and "parcel 快递" in dom and "33.3%" in dom
    assert visible_traces(rendered(page, "sound", short_tmp)) == ["sound"]
