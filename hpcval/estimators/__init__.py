"""scikit-learn estimators and searches that use hpcval's solvers."""

from hpcval.estimators.grid_search import GridSearchCV
from hpcval.estimators.svc_cv import SVCCV
from hpcval.estimators.svm import SVC, SVR

__all__ = ["SVC", "SVCCV", "SVR", "GridSearchCV"]
