"""`Server`, its settings and its services, and the one place where parts are made and joined.

A `Server` holds settings and a catalog. Each time it starts, its `Assembler` makes an `Assembly`:
the core's parts, with the features that the settings ask for plugged in. The services in `stdio`,
`listeners` and `web` keep that alive while they run, and bring it connections.

Only this package, and the programs above it, may import a feature. It must hold no rule of the
protocol: what a part does belongs in that part's own package.
"""
