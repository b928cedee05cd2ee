import base64
import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

from octojax.codecs import images
from octojax.data.audit import audit, write_html
from octojax.errors import OctojaxError
from tests.audit.faults import FAULTS, IMAGE, TEXT, recorded
from tests.support import snapshot

MARKUP = '<script src="x">$a_b$ & {{ 7 * 7 }}</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def mark(episode):
        episode[TEXT] = np.full(len(episode[TEXT]), MARKUP)
        episode[IMAGE][:, :32] = (0, 0, 255)

    folder, scara = tmp_path_factory.mktemp("pool"), recorded("scara").edited(mark)
    renamed = {
        role: {MARKUP if name == "lift" else name: part for name, part in scara.spec.model_dump()[role].items()}
        for role in ("state", "action")
    }
    members = {
        MARKUP: scara.respecified(**renamed).write(folder / "scara"),
        "faulty": FAULTS["nan_action"](recorded("gantry").blind())[0].write(folder / "gantry"),
    }
    before, report = snapshot(folder), audit(members)
    assert snapshot(folder) == before
    return report


def test_json_and_text_hold_every_finding_with_errors_first(report):
    document = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert (document["errors"], document["warnings"]) == (1, 0)
    assert document["findings"][0] | {"message": ""} == {
        "dataset": "faulty",
        "check": "nan",
        "severity": "error",
        "subject": "action position",
        "message": "",
    }
    assert document["datasets"]["faulty"]["episodes"] == 36
    text = " ".join(report.to_text().split())
    assert text.startswith("error: faulty: action position [nan]")
    assert all(row.message in text for row in report.findings + report.unchecked)


def test_the_page_stands_alone_and_users_text_stays_text(report, tmp_path):
    write_html(report, tmp_path / "new" / "report.html")
    page = Page(tmp_path / "new" / "report.html")
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert all(source.startswith("data:") for source in page.values("src"))
    assert {link.removeprefix("#") for link in page.values("href")} == {"", *page.values("id")}
    assert f"{MARKUP} [2]" in page.text
    assert all(row.message in page.text for row in report.outcomes)
    assert page.text.index(report.findings[0].message) < page.text.index("Frames")
    # Each robot has four action columns, and each of those a histogram and a trace of three lines.
    assert len(page.values("d")) == 2 * 4 * (1 + 3)
    assert all(re.fullmatch(r"[MLVHhz\d .]+", path) for path in page.values("d"))


def test_a_bgr_camera_is_shown_in_its_true_colours(report, tmp_path):
    write_html(report, tmp_path / "report.html")
    still = base64.b64decode(Page(tmp_path / "report.html").values("src")[0].partition(",")[2])
    np.testing.assert_allclose(images.decode(still)[8, 8], (255, 0, 0), atol=4)


def test_a_page_that_cannot_be_written(report, tmp_path):
    with pytest.raises(OctojaxError, match="Cannot write"):
        write_html(report, tmp_path)


def test_the_audit_starts_without_jax():
    script = "import sys, octojax.data.audit; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
