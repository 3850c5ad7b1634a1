"""A made-up lecture of three topics, which `doctor` chapters."""

from causalchapter.text.timestamps import format_timestamp

FILENAME = "sample.vtt"
SENTENCE_S = 10
SENTENCES = """\
Good morning, and welcome to this short lecture on how a bicycle works.
We begin with the gears, which connect your legs to the rear wheel.
The chain runs from a large ring at the pedals to a small sprocket at the back.
If the ring has forty teeth and the sprocket has twenty, the wheel turns twice for each turn of the pedals.
That number is called the gear ratio.
A low gear ratio makes a hill easier, but you have to pedal faster.
A derailleur changes the ratio by pushing the chain onto another sprocket.
So gears trade force for speed, and they never give you both.
Now let us turn to our second topic, which is the brakes.
A brake turns the energy of motion into heat.
A rim brake squeezes the wheel between two rubber pads.
A disc brake squeezes a steel rotor instead, and so it works better in the rain.
When you brake hard, your weight shifts forward onto the front wheel.
That is why the front brake does most of the stopping.
On a long descent, the pads can get so hot that the brakes fade.
Brake in short bursts, and they will have time to cool.
The last thing that I want to discuss today is the tyres.
It is the air in a tyre that carries your weight, and not the rubber.
A tyre with a high pressure rolls easily on a smooth road.
On gravel, a lower pressure is faster, because the tyre bends around each stone.
If the pressure is too low, the rim pinches the tube, and you get a puncture.
Air leaks slowly through rubber, so check the pressure every week.
A wide tyre needs less pressure than a narrow one for the same load.
That is all for today, and thank you for listening.
""".splitlines()


def build_sample_subtitles() -> bytes:
    cues = [
        f"{format_timestamp(index * SENTENCE_S)} --> {format_timestamp((index + 1) * SENTENCE_S)}\n{sentence}\n"
        for index, sentence in enumerate(SENTENCES)
    ]
    return "\n".join(["WEBVTT\n", *cues]).encode()
