"""A small component: heat spreading round a ring, solved with MPI.

watchbill suite examples/diffusion -c diffusion -t nightly -w work
"""

import watchbill as wb

from .steps import Analysis, Forward, Init

diffusion = wb.Component("diffusion")


class Decay(wb.Task):
    """Does a sine wave fade at the rate that theory gives?"""

    def __init__(self, component, name, ntasks):
        super().__init__(component, name)
        init = component.get_or_create_shared_step(Init, "init")
        forward = Forward(component, self.subdir, init, ntasks)
        self.add_step(init, symlink="init")
        self.add_step(forward)
        self.add_step(Analysis(component, self.subdir, forward))


diffusion.add_task(Decay(diffusion, "one_rank", ntasks=1))
diffusion.add_task(Decay(diffusion, "four_ranks", ntasks=4))
