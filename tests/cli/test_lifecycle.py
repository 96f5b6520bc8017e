"""The commands that keep a model in production, and through them the client's methods."""

from tests.cli.commands import HOUSES, Command


def test_a_model_is_compared_promoted_rolled_back_and_pruned(server, client, tmp_path):
    fitline = Command(tmp_path, url=server.url)
    worse = fitline.json("fit", HOUSES, "-t", "price", "-f", "rooms", "--name", "cli-live")["id"]
    better = fitline.json("fit", HOUSES, "-t", "price", "--tag", "cli:a:b")["id"]
    assert [(each["id"], each["tags"]) for each in fitline.json("models", "--tag", "cli:a:b")] == [
        (better, {"cli": "a:b"})
    ]
    datasets = client.get("/datasets").json()
    compared = fitline("compare", "cli-live", better, "--on", HOUSES)
    assert [row.split()[:2] for row in compared.stdout.splitlines()[1:]] == [[worse, "200"], [better, "200"]]
    assert f"Best: {better}" in compared.stderr
    fitline("models", better, "--give-name", "cli-live", "--if-better-on", HOUSES)
    assert "stays" in fitline("models", worse, "--give-name", "cli-live", "--if-better-on", HOUSES, code=1).stderr
    assert client.get("/datasets").json() == datasets, "a file to compare on is not kept"
    moves = [row.split() for row in fitline("names", "cli-live", "--rollback").stdout.splitlines()[1:]]
    assert [(move[0], move[-1]) for move in moves] == [(worse, "yes"), (better, "-"), (worse, "-")]
    doomed = fitline("prune", "--older-than-days", "0", "--keep", "1", "--dry-run").stdout.split()
    assert (better in doomed, worse in doomed) == (True, False)
