"""The steps of an analysis in their order, with every check of the settings. It needs no Nipype."""
