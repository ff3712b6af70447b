"""Prints crates/madcap-opt/src/maths/polynomials.rs. Needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to the minimax one. Coefficients are
rounded lowest first, and the rest are fitted again to make up for each rounding. The degree is the least that meets
the goal.
"""

import mpmath as mp

mp.mp.prec = 400
NODES = 60


def fit(function, weight, low, high, precision, count):
    """The coefficients, and their greatest weighted error."""
    nodes = [(low + high) / 2 + (high - low) / 2 * mp.cospi((i + mp.mpf(0.5)) / NODES) for i in range(NODES)]
    rest = [function(x) * weight(x) for x in nodes]
    coefficients = []
    for first in range(count):
        basis = mp.matrix([[x**power * weight(x) for power in range(first, count)] for x in nodes])
        exact = mp.lu_solve(basis.T * basis, basis.T * mp.matrix(rest))[0]
        with mp.workprec(precision):
            rounded = +exact
        coefficients.append(float(rounded))
        rest = [value - rounded * x**first * weight(x) for value, x in zip(rest, nodes)]
    return coefficients, max(map(abs, rest))


def over_cube(odd_function):
    """P such that f(x) = x + x^3 P(x^2)."""
    return lambda z: (odd_function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


ATANH = over_cube(mp.atanh)
# Name, meaning, function, weight that gives the relative error of the whole, interval, spare bits for f32 and f64.
POLYNOMIALS = [
    ("EXP", "e^r = 1 + r + r^2 P(r), for |r| < 0.35", lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r),
     (-0.35, 0.35), (3, 3)),
    ("ATANH", "atanh s = s + s^3 P(s^2), for |s| < 0.172", ATANH, lambda z: z, (0, 0.0295), (4, 4)),
    ("ATANH_TAIL", "atanh s = s + s^3/3 + s^5/5 + s^7 P(s^2), with the bits to spare that `pow` needs",
     lambda z: (ATANH(z) - mp.mpf(1) / 3 - z / 5) / z**2, lambda z: z**3, (0, 0.0295), (11, 14)),
    ("SIN", "sin r = r + r^3 P(r^2), for |r| < 0.79", over_cube(mp.sin), lambda z: z, (0, 0.625), (3, 3)),
    ("COS", "cos r = 1 - r^2/2 + r^4 P(r^2), for |r| < 0.79", lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
     lambda z: z**2, (0, 0.625), (3, 3)),
    ("ATAN", "atan t = t + t^3 P(t^2), for |t| <= 1", over_cube(mp.atan), lambda z: z, (0, 1), (3, 3)),
]  # fmt: skip


def main():
    print("//! Written by `tools/polynomials.py`. Each holds the coefficients for `f32` and for `f64`, lowest first.\n")
    print("pub type Polynomial = [&'static [f64]; 2];")
    for name, meaning, function, weight, (low, high), spare in POLYNOMIALS:
        print(f"\n/// {meaning}.\n#[rustfmt::skip]\npub const {name}: Polynomial = [")
        for precision, extra in zip((24, 53), spare):
            fits = (fit(function, weight, mp.mpf(low), mp.mpf(high), precision, count) for count in range(2, 25))
            coefficients = next(found for found, error in fits if error < 2.0 ** -(precision + extra))
            rows = [", ".join(map(repr, coefficients[at : at + 4])) for at in range(0, len(coefficients), 4)]
            print("    &[" + ",\n      ".join(rows) + "],")
        print("];")


if __name__ == "__main__":
    main()
