def check_call(args, logger=None):
    raise AssertionError("this would launch on cores that were never booked")
