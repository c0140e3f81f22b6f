import polaris.component


def set_parallel_systems(tasks, config):
    for task in tasks.values():
        task.component.parallel_system = polaris.component.get_parallel_system(config)
