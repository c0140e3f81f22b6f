default_format = default_engine = None
