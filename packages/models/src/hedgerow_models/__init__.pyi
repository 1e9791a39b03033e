from .hmp import HMP as HMP
from .hmp import HMPSettings as HMPSettings
