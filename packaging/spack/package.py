"""Spack recipe. Copy it to packages/gpumpi/ of a Spack repository, then build a checkout with
`spack dev-build gpumpi@main cuda_arch=90 ^mpich`."""

from __future__ import annotations

from spack.package import conflicts, depends_on, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Gpumpi(AutotoolsPackage, CudaPackage):  # type: ignore[misc]
    """Makes any host MPI handle CUDA memory, through the PMPI interface."""

    has_code = False
    version("main")

    variant("cuda", default=True, description="Build with CUDA")
    conflicts("~cuda", msg="gpumpi needs the CUDA Toolkit")

    for tool in "c", "cxx", "autoconf", "automake", "libtool", "m4":
        depends_on(tool, type="build")
    depends_on("python@3.8:", type=("build", "run"))
    depends_on("cuda@12:")
    depends_on("libunwind")
    depends_on("mpi")

    def configure_args(self) -> list[str]:
        spec = self.spec
        arguments = [f"MPICC={spec['mpi'].mpicc}", f"--with-cuda={spec['cuda'].prefix}"]
        architectures = spec.variants["cuda_arch"].value
        if "none" not in architectures:
            arguments.append(f"--with-cuda-arch={','.join(architectures)}")
        return arguments
