from explorer.probes import layers
from explorer.probes.lookalikes.figures import lookalikes
from explorer.ui import sidebar
from explorer.ui.exhibits import built, show, title

chosen = sidebar.select()
title("At which layers can harm be read?")
show(built(layers.every_layer, chosen.run, chosen.probe))
show(built(layers.one_layer, chosen.run, chosen.protocol, chosen.layer))
show(built(layers.validation, chosen.run, chosen.protocol))
if not chosen.run.classes.are_own and (pairs := built(lookalikes, chosen.run)):
    show(pairs)
