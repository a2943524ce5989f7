"""The built-in channels. Each is found through the `gateway.adapters` entry point group."""
