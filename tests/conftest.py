pytest_plugins = ["runner.plugin"]
