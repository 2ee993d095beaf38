"""The text from which all prompts are cut. It is a constant, so that a reproducing script can embed it."""

PROSE = """\
The ferry to the outer islands leaves at six in the morning, when the harbour is still dark and the bakers have only\
 begun to stack their trays. Most of the passengers are teachers, nurses and electricians who cross twice a week, \
and they know which benches stay dry when the wind turns north. Visitors tend to stand at the rail until the cold \
drives them inside.

A tide table looks simple, but it is the sum of dozens of slow waves. The moon contributes the largest of them, the \
sun a smaller one, and the shape of the sea floor delays each by a different amount. Before computers, the sums were\
 done by brass machines with pulleys and a long wire, which drew a year of tides on a roll of paper in about four \
hours. Sailors trusted those curves with their lives.

To make a good lentil soup, soften two onions in olive oil over a low flame, then add garlic, cumin and a spoonful \
of tomato paste. Rinse the lentils until the water runs clear. They need roughly twenty-five minutes in the pot, and\
 salt should go in near the end. A squeeze of lemon at the table does more for the flavour than any amount of extra \
spice.

Bees that find a rich patch of clover return to the hive and dance on the vertical comb. The angle of the dance \
gives the direction relative to the sun, while its length gives the distance. Since the sun keeps moving, a bee that\
 has waited indoors for an hour will correct her angle without having seen the sky. Nobody taught her geometry, and \
her brain weighs about a milligram.

"Did you lock the shed?" she asked from the top of the stairs.

"I thought you had the key," he said. He searched both pockets of his coat, found a bus ticket and three coins, and \
went back out into the rain with a torch that hardly worked.

A binary search keeps two indexes into a sorted array and compares the middle element with the target. If the middle\
 is too small, the lower index moves up; otherwise the upper index moves down. Each comparison halves the range, so \
a million entries take only twenty steps. The idea fits in one sentence, yet programmers get the boundaries wrong so\
 often that it has become a standard interview question.

def mean(values):
    if not values:
        raise ValueError("no values")
    return sum(values) / len(values)

Stone bridges last because an arch turns weight into compression, which rock resists very well. The masons first \
built a wooden frame, laid wedge-shaped blocks from both banks, and dropped the keystone in last. When the frame was\
 knocked away the arch settled by a few centimetres, and the whole town came to watch whether it would stand. \
Floods, rather than traffic, have destroyed most of those that fell.

The library's budget for next year is 482,000, an increase of 3.5 percent. Salaries account for nearly two thirds of\
 it. The committee agreed to open on Sunday afternoons from October to March, to replace the boiler, and to stop \
charging fines on children's books, which had cost more to collect than they brought in. The next meeting will be \
held on the 14th.

Glaciers move in two ways. The ice deforms under its own weight, like very stiff honey, and it also slides on a film\
 of meltwater at its base. Rocks frozen into the bottom scrape long grooves in the valley floor, so geologists can \
tell which way the ice was flowing thousands of years after it has gone. A valley carved by a river is narrow at the\
 bottom, whereas a glacial one is wide and round.

Learning the cello as an adult is mostly a lesson in patience. For the first month the bow squeaks, the left hand \
aches, and the neighbours become unusually interested in your schedule. Then one evening a single open string rings \
clearly through the floor and the furniture, and you understand why people keep going. Scales remain boring, but \
they begin to seem like a fair price.

Night trains are slowly returning to routes that abandoned them decades ago. They are expensive to run, because each\
 carriage carries few people and earns money only once a day. Travellers like them anyway: you eat dinner in one \
country, sleep through the dull part of the journey, and step out in the centre of another city just as the cafes \
are opening their shutters.

When a tomato plant has yellow leaves near the ground, the usual cause is too much water or too little nitrogen. \
Push a finger into the soil before reaching for the can. If it feels damp, wait another day. Remove the small shoots\
 that grow between the stem and the branches, tie the plant loosely to a cane, and pick the fruit as soon as it \
comes away with a gentle twist.
"""
