"""The console's main path in a stock Firefox, driven by Mozilla's own Marionette client."""

import os
import shutil
import subprocess

import pytest

from tests.api.helpers import eventually
from tests.console.using import as_csv, sales

# Under remote control Firefox turns off its updates and reports by itself. These leave it no way out in any case.
PREFERENCES = """
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("app.update.disabledForTesting", true);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("toolkit.telemetry.enabled", false);
user_pref("ui.prefersReducedMotion", 1);
"""

# The client and its helpers use deprecated parts of Python.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("Firefox is not on PATH")
    from marionette_driver.marionette import Marionette

    (tmp_path / "user.js").write_text(PREFERENCES)
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", tmp_path]
    variables = os.environ | {"HOME": str(tmp_path), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = tmp_path / "MarionetteActivePort"
            browser = Marionette("127.0.0.1", port=int(eventually(lambda: port.exists() and port.read_text())))
            browser.start_session()
            browser.timeout.implicit = 60
            yield browser
            browser.delete_session()
        finally:
            process.terminate()


def test_from_a_file_to_a_watched_name(server, client, firefox, tmp_path):
    def find(path):
        return firefox.find_element("xpath", path)

    table = tmp_path / "in firefox.csv"
    table.write_text(as_csv(sales()))
    firefox.navigate(server.url)
    find("//input[@type='file']").send_keys(str(table))
    find("//button[.='Fit the model']").click()
    assert float(find("//tr[th='city is Oslo, not Bergen']/td/strong").text) == pytest.approx(50, abs=0.05)
    firefox.refresh()
    find("//*[@aria-label='Effects']")
    area = find("//input[@aria-label='area']")
    area.clear()
    area.send_keys("100,5")
    find("//button[.='Predict']").click()
    assert float(find("//*[@class='answer']/strong").text) == pytest.approx(401.5, abs=0.1)
    find("//input[@aria-label='Name']").send_keys("in-firefox")
    find("//button[.='Promote']").click()
    find("//a[starts-with(., 'Watch it')]").click()
    find("//*[@id='drift']//option[starts-with(., 'in-firefox')]").click()
    find("//*[@id='drift']//p[.='No input has drifted in 400 rows.']")
    assert find("//*[@class='bars']//i").rect["height"] > 0
    assert client.get("/models/in-firefox").json()["spec"]["target"] == "price"
