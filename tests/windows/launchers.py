"""Makes `twistd.exe` and its kin as pip would, for packages that were installed from Linux."""

import sysconfig

from pip._vendor.distlib.scripts import ScriptMaker

if __name__ == "__main__":
    maker = ScriptMaker(None, sysconfig.get_path("scripts"))
    maker.clobber, maker.variants = True, {""}
    maker.make("twistd = twisted.scripts.twistd:run")
    maker.make("twist = twisted.application.twist._twist:Twist.main")
    maker.make("twisted-mcp = twisted_mcp._command.main:main")
