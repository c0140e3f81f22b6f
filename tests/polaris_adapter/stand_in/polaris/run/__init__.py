from tranche import Tranche


def setup_config(base_work_dir, config_filepath):
    config = Tranche()
    config.add_from_file(f"{base_work_dir}/{config_filepath}")
    config.filepath = config_filepath
    return config
