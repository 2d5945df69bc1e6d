"""Many conditions at once: zⱼ ~ N(μⱼ, SⱼCSⱼ), with a mixture of centred multivariate normals for μⱼ.

Sⱼ is the diagonal of row j's standard errors and C their correlation (Urbut et al. 2019, Nature Genetics 51).
"""
