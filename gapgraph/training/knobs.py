K = {
    "in": 1.0,
    "out": 0.1,
    "local": 1.0,
    "stages": 10,
    "cuts": 8,
    "finish": 0.25,
    "units": 1.5, "sunits": 0.7,
    "peak": 9,
    "sampled_peak": 2,
    "warm": 1,
    "power": 3,
}
