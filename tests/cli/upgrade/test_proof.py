from support import zoo
def test_x(upgrade):
    upgrade.model("relu")
    upgrade.configure(f'onnx="m.onnx"\nbuild="{zoo.BATCH}"')
    print(upgrade.run("-o","/tmp/u.html",text=True).output)
    upgrade.configure(f'onnx="m.onnx"\nbuild="{zoo.BATCH} --fp16"')
    print(upgrade.run(text=True).output)
    print(upgrade.run("--format","markdown",text=True).output)
