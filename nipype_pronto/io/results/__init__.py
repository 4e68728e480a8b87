"""The results folder: its maps, tables, documents and saved model.

`publish` puts files there whole or not at all, with the help of `manifest`, and `integrity` checks them.
"""
