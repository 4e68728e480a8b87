"""The sentences of the report that depend on the results.

Modules
-------
names
    The names of scores and corrections, and number formats. The command line uses them too.
overview
    The headline and summary that open the page.
methods, citations
    The methods text, and the references that it cites.
"""
