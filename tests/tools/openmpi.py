# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""How Open MPI is made to use one layer and no other, for tests and the benchmark."""

LAYERS: dict[str, dict[str, str]] = {
    "ucx": {"pml": "ucx", "osc": "ucx", "btl": "self", "pml_ucx_tls": "any",
            "pml_ucx_devices": "any"},
    "libfabric": {"pml": "cm", "mtl": "ofi", "osc": "pt2pt", "btl": "self",
                  "mtl_ofi_provider_include": "verbs;ofi_rxm"},
    "openib": {"pml": "ob1", "osc": "rdma", "btl": "openib,self", "btl_openib_allow_ib": "1",
               "btl_openib_warn_no_device_params_found": "0"},
    "TCP": {"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "lo"},
    "shared memory": {"pml": "ob1", "btl": "vader,self"},
}


def mpirun(layer: str, ranks: int) -> list[str]:
    settings = {**LAYERS[layer], "oob_tcp_if_include": "lo"}
    return ["mpirun", "-n", str(ranks), "--oversubscribe", "--bind-to", "none",
            "--allow-run-as-root", "-x", "UCX_TLS=rc_verbs,ud_verbs,self",
            *(word for setting in settings.items() for word in ("--mca", *setting))]
