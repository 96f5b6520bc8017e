"""The flags and keywords that say how to read a file."""

from fitline.client import Client
from tests.cli.commands import Command

TABLE = "city,day,y\n" + "".join(f"{city},15 Jun {44 + n},{n * n}\n" for n, city in enumerate(["Oslo", "OSLO"] * 4))


def test_spellings_and_the_first_year_can_be_set_from_the_command_and_the_client(server, tmp_path):
    fitline = Command(tmp_path, url=server.url)
    done = fitline("fit", "-", "-t", "y", "--spellings=keep", "--first-year=1900", "--json", input=TABLE)
    assert '"city[Oslo]"' in done.stdout
    assert "1900 to 1999" in done.stderr
    with Client(server.url, on_warning=lambda _: None) as client:
        dataset = client.upload(TABLE.encode(), read={"spellings": "keep", "first_year": 1900})
        second = client.rows(dataset).to_pylist()[1]
    assert (second["city"], str(second["day"])[:4]) == ("OSLO", "1945")
