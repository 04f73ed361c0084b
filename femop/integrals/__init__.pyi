from .operator import IntegralOperator as IntegralOperator
from .riemann import integrate as integrate
