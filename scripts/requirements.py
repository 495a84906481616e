"""Print what building and running Sampan requires, for an installation without isolation."""

import argparse
import sys

import tomli


def lowest(requirement):
    versions, separator, marker = requirement.partition(";")
    if ">=" not in versions:
        sys.exit(f"pyproject.toml gives {versions} no lowest version")
    return versions.replace(">=", "==") + separator + marker


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", action="store_true", help="with every extra")
    parser.add_argument("--lowest", action="store_true", help="pin the lowest allowed versions")
    parser.add_argument("--extra-names", action="store_true", help="print these instead")
    options = parser.parse_args()
    with open("pyproject.toml", "rb") as stream:
        settings = tomli.load(stream)
    if options.extra_names:
        print(*settings["project"]["optional-dependencies"], sep="\n")
        return
    lists = [settings["build-system"]["requires"], settings["project"]["dependencies"]]
    if options.extras:
        lists += settings["project"]["optional-dependencies"].values()
    for requirement in dict.fromkeys(item for items in lists for item in items):
        print(lowest(requirement) if options.lowest else requirement)


if __name__ == "__main__":
    main()
