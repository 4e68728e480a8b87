"""The mathematics, on arrays alone. It knows neither Nipype nor paths.

`analysis` holds what every step needs. In the order of the data, the packages are `data`, `preprocessing`,
`machines` with their `solvers`, `model`, `validation` and `inference`. `analytic` is Gaonkar's formula.
`local` scores regions and spheres alone, and `group` combines the analyses of several people.

Shapes are written with N samples, of which n train and t test; p features of one modality and P of all;
M kernels; C contrasts; B labellings, the observed one first; and R repeats.
"""
