from dqengine.cli import run

run()
