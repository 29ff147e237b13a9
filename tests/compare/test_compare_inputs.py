from pathlib import Path


def test_a_report_does_not_replace_a_file_that_a_run_links_to(cli, shelf):
    (name, *_) = shelf.add("env=cartpole", [1.0, 2.0, 3.0])
    journal = shelf.output_dir / "runs" / name / "metrics.jsonl"
    journal.symlink_to(journal.rename(Path("curve.csv").absolute()))
    before = journal.read_bytes()
    assert "is an input of this command" in cli("compare", "out=curve.csv", code=2).stderr
    assert journal.read_bytes() == before
