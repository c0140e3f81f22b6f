"""The scheduler's order, as real runs show it."""


def test_the_last_runs_durations_order_the_next(make_suite):
    source = """
        @step()
        def quick(self): pass

        @step()
        def slow(self): time.sleep(1)
    """
    suite = make_suite(source)
    orders = []
    for _ in range(2):
        suite.run("--cores-per-node", 1, "--rerun", "*")
        orders.append([event["step"] for event in suite.events("step_started")])
    assert orders == [["c/quick", "c/slow"], ["c/slow", "c/quick"]]


def test_a_busy_lease_gives_way_to_a_wide_step(make_suite):
    suite = make_suite("""
        @step()
        def gate(self): pass

        @step(needs=["gate"], cores=2, min_cores=2)
        def wide(self):
            self.work_path("ran").touch()

        @step(workers=3, min_workers=1)
        def busy(self, pool):
            while not self.work_path("../wide/ran").exists():
                list(pool.map(time.sleep, [0.05] * 30))
    """)
    suite.run("--cores-per-node", 3)
    assert suite.events("worker_returned")
