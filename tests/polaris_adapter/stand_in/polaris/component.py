class Component:
    parallel_system = None

    def __init__(self, name):
        self.name = name

    def run_parallel_command(
        self, args, cpus_per_task, ntasks, openmp_threads, logger, gpus_per_task=0
    ):
        raise AssertionError("this would launch on cores that were never booked")
