"""Text as historians, loggers, oscilloscopes and serial ports write it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tautnet import InputError, TautnetWarning, read_record
from tautnet.readers.reading import read_table

U, Y = [1.5, 1.5, -0.25, 4.0, 2.125, 3.0], [30.0, 30.5, 31.25, 29.0, 28.5, 28.0]


def rows(form):
    return "".join(form.format(k=k, u=U[k], y=Y[k]) + "\n" for k in range(len(U)))


STAMPED = rows("06/21/2023 10:0{k},{u},{y}")
# The text, the names of u and y, their units and the step.
FILES = {
    "description above units": (
        "Time,V3,T8\n,V3 position %,T8 jacket temp\n,%,K\n" + STAMPED,
        ("V3", "T8", "%", "K", 60),
    ),
    "description below units": (
        "Time,V3,T8\n,%,K\n,V3 position %,T8 jacket temp\n" + STAMPED,
        ("V3", "T8", "%", "K", 60),
    ),
    "description alone": (
        "Time,V3,T8\n,V3 position %,T8 jacket °C\n" + STAMPED,
        ("V3", "T8", "", "", 60),
    ),
    "a key for each heading": (
        "Tag,V3,T8\nDescription,Valve,Jacket\nUnits,%,K\n" + STAMPED,
        ("V3", "T8", "%", "K", 60),
    ),
    "four headings": (
        "Time,V3,Status,T8,Status\n,V3,,T8,\n,FEED RATE,,JACKET TEMP,\n,KG/H,,DEG F,\n"
        + rows("06-21-2023 10:0{k}:00,{u},OK,{y},OK"),
        ("V3", "T8", "KG/H", "DEG F", 60),
    ),
    "widths and types": (
        "# gauge\nowner\tdatetime\tu\ty\tflag\n4s\t16d\t12n\t12n\t8s\n"
        + rows("ME\t2023-06-1{k}\t{u}\t{y}\tP"),
        ("u", "y", "", "", 86_400),
    ),
    "unit and frequency": (
        "Date/Time,HALL:Gain [W](TimeStep),HALL:Air [C](TimeStep) \n"
        + rows(" 06/21  10:0{k}:00,{u},{y}"),
        ("HALL:Gain", "HALL:Air", "W", "C", 60),
    ),
    "serial numbers": (
        '"Plot Title: 7"\n"#","Date Time, GMT-05:00","Sun, lum/ft² (LGR S/N: 7, SEN S/N: 8)",'
        '"Temp, °F (LGR S/N: 7, SEN S/N: 9)","Stopped (LGR S/N: 7)"\n'
        + rows("{k},06/21/23 01:0{k}:00 PM,{u},{y},"),
        ("Sun", "Temp", "lum/ft²", "°F", 60),
    ),
    "settings beside the samples": (
        "Points,6,,Source,CH3,CH4\nProbe,CH3:1X CH4:1X,,Second,Volt,Volt\n"
        + rows(",,,{k},{u},{y}"),
        ("CH3", "CH4", "Volt", "Volt", 1),
    ),
    "nodes named like units": (
        "time\tV(in)\tV(d)\n" + rows("{k}\t{u}\t{y}"),
        ("V(in)", "V(d)", "", "", 1),
    ),
    "labels": (rows("t: {k}s, Fan duty: {u}%, Air: {y:.3f} °C"), ("Fan duty", "Air", "%", "°C", 1)),
    "labels among spaces": (rows("t={k} u={u} V y={y}"), ("u", "y", "V", "", 1)),
    "labels after a clock": (rows("10:00:0{k}.250 -> U:{u}\tRPM:{y}"), ("U", "RPM", "", "", 1)),
    "a label on each line": (rows("time = {k}\nu = {u} V\ny = {y}\n"), ("u", "y", "V", "", 1)),
    "labels in a log": (
        rows("I ({k}) main: t={k} u={u}V y={y}°C 7{k}°F"),
        ("u", "y", "V", "°C", 1),
    ),
    "JSON lines": (rows('{{"t": {k}, "u": {u}, "y": {y}}}'), ("u", "y", "", "", 1)),
    "units in the cells": ("t,u,y\n" + rows("{k},{u}V,{y:.3f} N"), ("u", "y", "V", "N", 1)),
    "units in all cells": (rows("{k}s, {u}V, {y}N"), ("c2", "c3", "V", "N", 1)),
    "units among spaces": ("t u y\n" + rows("{k}s {u}V {y}N"), ("u", "y", "V", "N", 1)),
}


@pytest.mark.parametrize("kind", FILES)
def test_names_units_and_values(saved, kind):
    text, (u, y, u_unit, y_unit, step) = FILES[kind]
    record = read_record(saved(text), u, y)
    assert_array_equal(np.hstack([record.u, record.y]).T, [U, Y])
    assert_array_equal(record.t, step * np.arange(len(U)))
    assert (record.inputs, record.outputs) == ((u,), (y,))
    assert (record.units.get(u, ""), record.units.get(y, "")) == (u_unit, y_unit)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("four headings", "JACKET TEMP"),
        ("widths and types", "12n (c4)"),
        ("unit and frequency", "HALL:Air [C](TimeStep)"),
        ("serial numbers", "Temp, °F (LGR S/N: 7, SEN S/N: 9)"),
    ],
)
def test_a_column_also_goes_by_its_other_headings(saved, kind, name):
    record = read_record(saved(FILES[kind][0]), outputs=name)
    assert (record.outputs, record.y[:, 0].tolist()) == ((name,), Y)


def test_a_labelled_value_also_goes_by_its_place(saved):
    assert read_table(saved(rows("u: {u} y: {y}"))).column("c4").numbers().tolist() == Y


def test_a_capture_starts_and_stops_in_mid_sample(saved):
    text = "5V, y: 9\nready\n" + rows("u: {u}V, y: {y}") + "u: 7V"
    with pytest.warns(TautnetWarning, match="3 line.*'ready'"):
        assert read_record(saved(text), "u", "y", dt=1).y[:, 0].tolist() == Y


def test_a_unit_that_changes_is_never_dropped(saved):
    with pytest.raises(InputError, match="'900mV' in data row 7"):
        read_record(saved("t,u\n" + rows("{k},{u}V") + "6,900mV\n"), "u")
    with pytest.raises(InputError, match="several columns that fit 'u'"):
        read_record(saved(rows("u: {u}V") + rows("u: {y}mV")), "u", dt=1)
