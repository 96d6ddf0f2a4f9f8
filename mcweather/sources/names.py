"""The names that people give their columns. Letter case, accents, spaces and punctuation do not count."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from mcweather.variables import Variable

# Cells that mean "no value", in lower case, and numbers that do.
_WORDS = "na n/a n.a. nan -nan nat null none nil mq missing \\n <na> inf -inf +inf infinity -infinity"
_SIGNS = "- -- --- – — . ? / // /// //// #n/a #nv #n/b #div/0! #value! #ref! #num! #name? #null!"
MARKERS = frozenset({"", *_WORDS.split(), *_SIGNS.split()})
TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|totaal|gesamt):?", re.IGNORECASE)
# 1,013 and 1.013 are each a thousand times the other, depending on who wrote them.
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")

ROLES = {
    "time": "time timestamp datetime dateandtime datetimes times timestamps validtime obstime observationtime "
    "observedat referencetimestamp messdatum zeit zeitstempel zeitpunkt uhrzeit datumzeit datumuhrzeit tijd tijdstip "
    "datumtijd heure dateheure horodatage hora fechahora ora dataora hhmm",
    "date": "date datum fecha yyyymmdd",
    "year": "year yyyy jahr jaar annee",
    "month": "month monat maand mois",
    "day": "day tag dag jour",
    "hour": "hour hh stunde uur",
    "minute": "minute minuut",
    "station": "station stationid stationsid stationcode stationabbr stationnumber stationno stationnr stn stnid "
    "stid site siteid sitecode numersta numposte idstation estacion stazione wmoid",
    # Taken for the station only where no column has one of the names above.
    "code": "code id",
    "name": "name stationname stationsname sitename naam nom nombre nome",
    "variable": "variable parameter param element quantity",
    "value": "value wert messwert waarde valeur valor valore",
    "unit": "unit units einheit eenheid unite",
    "flag": "flag qualityflag qcflag quality qn",
    "lat": "lat latitude breite geobreite geogrbreite breitengrad breedtegraad latitud latitudine "
    "stationcoordinateswgs84lat",
    "lon": "lon long lng longitude lange laenge geolaenge geogrlaenge langengrad lengtegraad longitud longitudine "
    "stationcoordinateswgs84lon",
    "altitude": "altitude alt elevation elev hohe hoehe stationshoehe stationshohe hoogte altitud stationheightmasl "
    "stationheight height masl",
    "geometry": "geometry geom thegeom wkt",
    "start": "start startdate starttime begin begindate datebegin from validfrom von vondatum opened stationdatasince",
    "end": "end enddate endtime dateend to until validto validuntil bis bisdatum closed",
}
VARIABLE_NAMES = {
    "air_temperature": "temperature temp t ta tair airtemp airt t2m temp2m temperature2m drybulb temperatur "
    "lufttemperatur temperatuur luchttemperatuur temperatura tt10 tttu tre200s0 tre200h0 tempdryshelteravg",
    "dew_point_temperature": "dewpoint dewpointtemp dewpt td tdew d2m taupunkt dauwpunt pointderosee td10 tde200s0 "
    "tde200h0",
    "relative_humidity": "humidity rh relhum relhumid relhumidity hum feuchte luftfeuchte luftfeuchtigkeit "
    "vochtigheid luchtvochtigheid humidite humedad umidita rf10 rftu ure200s0 ure200h0 humidityrelshelteravg",
    "air_pressure": "pressure pres press airpress stationpressure surfacepressure qfe p0 luftdruck luchtdruk pression "
    "presion pressione pp10 prestas0 prestah0",
    "wind_speed": "windspd wspd ws ff wind windgeschwindigkeit windsnelheid vitessevent ff10 fkl010z0 fkl010h0 "
    "windspeed10m",
    "wind_speed_of_gust": "gust gusts windgust windgusts gustspeed windgustspeed windgustsspeed boe windboe rukwind "
    "windstoot rafale gff fx10 fkl010z1 fkl010h1",
    "wind_from_direction": "winddirection winddir wdir wd dd windrichtung windrichting directionvent dd10 dkl010z0 "
    "dkl010h0",
    "precipitation_amount": "precipitation precip prcp rain rainfall rr niederschlag neerslag pluie precipitacion "
    "rws10 rre150z0 rre150h0 precipquantity",
    "global_radiation": "radiation solarradiation globalrad ghi swdown globalstrahlung globalestraling "
    "rayonnementglobal qg gs10 gre000z0 gre000h0",
    "air_temperature_max": "temperaturemax tempmax tmax tamax airtempmax airtmax maxtemp maxtemperature "
    "maximumtemperature tx10 tre200hx",
    "air_temperature_min": "temperaturemin tempmin tmin tamin airtempmin airtmin mintemp mintemperature "
    "minimumtemperature tn10 tre200hn",
}
# Codes that come in one unit only.
IMPLIED_UNITS = {"gs10": "J/cm2"}
# What a time column's name can end in.
ZONES = r"utc|gmt|zulu|local|localtime|lokal|lt|lst|[a-z]{1,2}[sd]t|cet|eet|wet|mez|mesz|sgt|hkt"

_ROLE = {name: role for role, names in ROLES.items() for name in names.split()}
_VARIABLE = {name: variable for variable, names in VARIABLE_NAMES.items() for name in names.split()}
_BRACKETS = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_OTHER_QUANTITY = re.compile(r"\b(max|^min|soil|ground|water|wet|in(door|side)|sea|msl|qnh|qff|std|sd)\b", re.I)
# Campbell's suffixes for a sample, a mean and a total.
_PROCESSING = re.compile(r"(.+?)_(?:avg|smp|tot|mean)", re.IGNORECASE)


@lru_cache(maxsize=100_000)
def key(name: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum() or c == "%")
    return plain or name


@lru_cache(maxsize=100_000)
def split_name(name: str) -> tuple[str, str]:
    """ "Temperature (°F)" as the name and the remark."""
    found = _BRACKETS.fullmatch(unicodedata.normalize("NFKC", name[:200]).strip())
    if not found:
        return name, ""
    # "RH(1)" is the first of several sensors, and "Rain (10 m)" no multiple of a metre.
    return found[1], "" if re.match(r"\s*[1-9](?!/10)", found[2]) else found[2].strip()


def zone_remark(name: str) -> str:
    """What a time column's name says of its zone: "utc", "utc+1", "local", "sgt" or nothing."""
    found = re.search(rf"(?<![a-z])({ZONES})([+-]\d\d?(:?\d\d)?)?\W*$", unicodedata.normalize("NFKC", name).lower())
    return found[1] + (found[2] or "") if found else ""


@lru_cache(maxsize=100_000)
def role_of(name: str) -> str | None:
    bare = split_name(name)[0]
    if role := _ROLE.get(key(bare)):
        return role
    zoned = re.fullmatch(
        rf"(?:(?:local|utc)[\W_]*(.+)|(.+?)[\W_]+(?:{ZONES})(?:[+-][\d:]+)?)", bare[:80], re.IGNORECASE
    )
    role = _ROLE.get(key(zoned[1] or zoned[2])) if zoned else None
    return role if role in ("time", "date") else None


def variable_of(name: str, variables: Mapping[str, Variable]) -> tuple[str, str] | None:
    """The variable that a name means, and what the name says of its unit."""
    known = {alias: variable for alias, variable in _VARIABLE.items() if variable in variables}
    known |= {key(variable): variable for variable in variables}
    bare, remark = split_name(name)
    if _OTHER_QUANTITY.search(remark):
        return None
    if processed := _PROCESSING.fullmatch(bare):
        bare = bare if key(bare) in known else processed[1]
    if key(bare) in known:
        return known[key(bare)], remark or IMPLIED_UNITS.get(key(bare), "")
    return None


def variable_with_suffix(name: str, variables: Mapping[str, Variable]) -> tuple[str, str] | None:
    """The variable that a name such as "temp_F" or "wind speed km/h" starts with, and the rest, perhaps a unit."""
    for gap in reversed(list(re.finditer(r"[ _,]+", name[:80]))):
        if found := variable_of(name[: gap.start()], variables):
            return found[0], name[gap.end() :]
    return None
