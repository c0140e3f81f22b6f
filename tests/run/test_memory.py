"""Declared memory is a limit on the whole process tree, with shared pages counted once."""

HOLD = """
        def hold(mib):
            return b"x" * (mib << 20)
"""


def test_a_grandchild_over_the_limit_is_reported_as_out_of_memory(make_suite):
    suite = make_suite("""
        @step(memory=100)
        def greedy(self):
            tool = "import signal; data = b'x' * (300 << 20); signal.pause()"
            subprocess.run(["sh", "-c", '"$0" -c "$1"; true', sys.executable, tool])
    """)
    suite.run(status=1)
    step = suite.steps["greedy"]
    assert "out of memory" in step["error"]
    assert "100 MiB" in step["error"]
    assert step["peak_memory_mib"] > 100


def test_inherited_and_forked_pages_are_not_charged_twice(make_suite):
    suite = make_suite(
        HOLD
        + """
        IMPORTED = hold(300)

        @step(memory=200)
        def forks(self):
            data = hold(120)
            for _ in range(4):
                if os.fork() == 0:
                    signal.pause()
            events = Path(self.base_work_dir, "custom_events.jsonl")
            while '"used_mib"' not in events.read_text():  # until the resident has looked
                time.sleep(0.05)
    """
    )
    suite.run()
    assert 100 <= suite.steps["forks"]["peak_memory_mib"] < 200


def test_an_undeclared_step_may_pass_its_share_but_not_fill_the_node(make_suite):
    suite = make_suite(
        HOLD
        + """
        @step()
        def over_its_share(self):
            data = hold(200)

        @step(needs=["over_its_share"])
        def over_the_node(self):
            data = hold(450)
            signal.pause()
    """
    )
    suite.run("--local-nodes", 1, "--cores-per-node", 4, "--memory-per-node", 400, status=1)
    assert suite.steps["over_its_share"]["status"] == "pass"
    assert suite.steps["over_its_share"]["peak_memory_mib"] >= 180
    assert "ran the node out of memory" in suite.steps["over_the_node"]["error"]
