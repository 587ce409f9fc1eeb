"""Rewire a perfect 16-16-16 network by hand, as in figure 3 of Briedis and Gedeon, and see what each edit does."""

import argparse

import numpy as np

import gapgraph as gg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="less retraining")
epochs = 50 if parser.parse_args().small else 500

patterns = np.eye(16)  # each input should switch on its own output, and no other


def show(title, net):
    audit, rms = gg.analyze(net).to_dict(), np.sqrt(np.mean((net.predict(patterns) - patterns) ** 2))
    print(f"{title:36}{net.n_edges:6}{audit['matched_connections']:13}{audit['imbalance']:11}{rms:7.3f}")


print(f"{'':36} edges  connections  imbalance    RMS")
ideal = gg.Network.from_layers([5 * np.eye(16), 5 * np.eye(16)], activation="bipolar", output="bipolar")
inputs, hidden, outputs = ideal.inputs, ideal.hidden, ideal.outputs
show("ideal", ideal)

# Every edit returns a new network, in which the units keep their ids.
cut = ideal.remove_edges([inputs[15]], [hidden[15]])
show("without input 15 -> hidden 15", cut)
crossed = cut.add_edges([hidden[14]], [outputs[12]], [3.0])
show("with hidden 14 -> output 12", crossed)
mended = crossed.add_edges([inputs[15]], [outputs[15]], [0.1])
show("with a shortcut to output 15", mended)
retrained = gg.train(patterns, patterns, gg.Fixed(mended, epochs=epochs, optimizer="rprop")).network
show("retrained", retrained)

print(f"\nAfter the first two edits:\n{gg.analyze(crossed)}")
gg.draw(retrained, before=ideal).save("edits.svg")
print("\nDrew the changes in edits.svg")
