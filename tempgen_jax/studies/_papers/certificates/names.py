"""What the report of `certificates` calls each method and each predictor."""

from tempgen_jax.studies._papers.certificates import trial

_ROUTES = {"gaussian": "Gaussian route", "blocking": "blocking"}
_INEQUALITIES = {
    "betting": "betting",
    "bernstein": "Bernstein",
    "kl": "kl",
    "hoeffding": "Hoeffding",
}
_METHODS = {
    **{
        f"held-out {inequality}, {route}": f"held-out {name}, {way}"
        for inequality, name in _INEQUALITIES.items()
        for route, way in _ROUTES.items()
    },
    trial.PAC_BAYES: "PAC-Bayes, Gaussian route",
    trial.DATA_FREE: "PAC-Bayes, data-free prior",
    trial.IID: "held-out kl, as if independent",
    trial.ONLINE: "online learner",
    trial.MONITOR: "monitor, of the risk so far",
    trial.PAPER: "the paper's, versions 2 and 3",
    trial.MARTINGALE: "martingale, of the training rows only",
    trial.PAPER_BESIDE: "the paper's, identity start",
    "paper-v1": "the paper's, version 1",
    "counting": "parameter counting",
    "path": "path norm",
    "golowich": "Golowich et al.",
    "bartlett": "Bartlett et al.",
    "neyshabur": "Neyshabur et al. 2015",
    "neyshabur-2018": "Neyshabur et al. 2018",
}

# One of the methods whose true risk is that of each predictor.
PREDICTORS = {
    trial.GAUSSIAN: "held-out model",
    trial.PAC_BAYES: "draw with a learnt prior",
    trial.DATA_FREE: "draw with a data-free prior",
    trial.PAPER: "model with small norms",
    trial.ONLINE: "online learner",
    trial.MARTINGALE: "draw for the martingale bound",
    trial.PAPER_BESIDE: "model with small norms, identity start",
}


def name_of(method: str) -> str:
    return _METHODS.get(method, method)


def setting(rho: float, n: int) -> str:
    return f"rho {rho} and n {n:,}"


TRAINING_ROWS = (
    "The martingale bound is about the training rows, each given its past, and promises nothing "
    "of later rows."
)
