"""The `nipype-pronto` command.

`main` parses the words with `parser`, and hands over to the module that is named for the command.
"""
