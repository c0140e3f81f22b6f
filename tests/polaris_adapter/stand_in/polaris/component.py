def get_parallel_system(config):
    raise AssertionError("this would ask the batch system")


class Component:
    def __init__(self, name):
        self.name = name

    def run_parallel_command(
        self, args, cpus_per_task, ntasks, openmp_threads, logger, gpus_per_task=0
    ):
        raise AssertionError("this would launch on cores that were never booked")
