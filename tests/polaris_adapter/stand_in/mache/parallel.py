class ParallelSystem:
    def __init__(self, config):
        self.parallel_configs = dict(config["parallel"])
