from .gradient import integrate_gradient as integrate_gradient
from .operator import IntegralOperator as IntegralOperator
from .riemann import integrate as integrate
