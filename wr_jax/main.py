"""Run the study: python -m wr_jax.main [--config=FILE] [--workdir=DIR] [--config.KEY=VALUE ...]"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from wr_jax import program
from wr_jax.study import config, hosts, run_study


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m wr_jax.main",
        description="Compare wind reconstruction methods and sensor placements. Run it again to resume.",
        epilog="Change any setting with --config.KEY=VALUE, as in --config.methods=kriging,unet.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", type=Path, help="a Python file with get_config(); default: the whole grid")
    parser.add_argument("--workdir", type=Path, help="default: out/<config>-<checksum of settings and data>")
    parser.add_argument("--hosts", type=int, help="how many hosts share the study, and the workdir")
    parser.add_argument("--host", type=int, help="this host's number, from 0")
    parser.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    argv = sys.argv[1:] if argv is None else argv
    keys = dict.fromkeys(flag.partition("=")[0][2:] for flag in argv if flag.startswith("--config."))
    for key in keys:
        parser.add_argument(f"--{key}", dest=key, help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    overrides = [(key.removeprefix("config."), getattr(args, key)) for key in keys]

    def study() -> None:
        settings = config.load(args.config, overrides)
        host = hosts.join(args.coordinator, args.hosts, args.host) if args.hosts else hosts.Host()
        run_study(settings, args.workdir, name=args.config.stem if args.config else "grid", host=host)

    return program.run(study)


if __name__ == "__main__":
    sys.exit(main())
