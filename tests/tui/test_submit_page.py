"""The Submit page, with mocks of Slurm's commands and of `module`."""

from tests.tui.driver import press_keys, wait_for_text


async def test_modules_are_loaded_on_submission_and_not_on_viewing(
    open_app, new_run, local_shell, monkeypatch
):
    marker, submitted_script = local_shell.directory / "loaded", local_shell.directory / "submitted"
    local_shell.mock_program("module", f"touch {marker}")
    local_shell.mock_program("sinfo", "echo 'p*|up|infinite|1-infinite|2|8|8000|0/16/0/16'")
    local_shell.mock_program("sbatch", f'for last; do :; done; cp "$last" {submitted_script}; echo 12')
    local_shell.mock_program("srun", "echo pmi2 pmix")
    for name in ("scontrol", "squeue", "sacct"):
        local_shell.mock_program(name, "exit 1")
    monkeypatch.setenv("PATH", local_shell.env["PATH"])
    with (new_run / "flowers.toml").open("a") as file:
        file.write('\n[slurm]\ntasks = 2\ngpus = 1\nmemory = "1G"\nmodules = ["./site.tcl"]\n')
    async with open_app(new_run, (200, 50)) as pilot:
        await press_keys(pilot, "f5")
        await wait_for_text(pilot, "module load ./site.tcl")
        assert not marker.exists()
        assert "2 tasks of 1 CPU on 1 node, 1 GPU per node" in await press_keys(pilot, "s")
        await press_keys(pilot, "y")
        await wait_for_text(pilot, "(?i)unknown")
    assert marker.exists() and "srun --mpi=pmi" in submitted_script.read_text()
