def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test names: archives hold the time, and workers must agree on the names."""
    return argname if isinstance(val, bytes) else None
