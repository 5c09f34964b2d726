# The models in the furniture pack, by class. `id` is the model's id in Sweet Home 3D's catalog.
# Optional: test_only, kind (a narrower name that layouts ask for), height (meters; scales the whole model),
# turn (degrees counterclockwise, to bring the front to -Y), faces (maximum face count) and without_glass (leave
# out transparent parts, which would be drawn opaque). cc_by marks a model in the CC0 library whose own license file
# asks for attribution.
bed:
  - {id: "Blend Swap CC-0#bed2"}
  - {id: "Scopia#captains-bed"}
  - {id: "Scopia#bed1", test_only: true}
  - {id: "Blend Swap CC-BY#lettoCloud", test_only: true}
sofa:
  - {id: "Blend Swap CC-0#sofa2"}
  - {id: "Scopia#simple_sofa"}
  - {id: "Blend Swap CC-0#winchesterSofa", test_only: true, cc_by: true}
  - {id: "Scopia#clear_sofa", test_only: true}
chair:
  - {id: "Blend Swap CC-BY#ella_chair_f"}
  - {id: "Blend Swap CC-0#chair2"}
  - {id: "Scopia#chair4", test_only: true}
  - {id: "Blend Swap CC-BY#chair3", test_only: true}
  - {id: "Kator Legaz#office-chair", kind: office chair}
  - {id: "Scopia#office_chair", kind: office chair, test_only: true}
table:
  - {id: "Blend Swap CC-BY#table"}
  - {id: "Scopia#wooden_table_office"}
  - {id: "Scopia#table4", test_only: true}
  - {id: "Scopia#table-with-leaning-feet", test_only: true}
  - {id: "Scopia#coffee-table2", kind: coffee table}
  - {id: "Scopia#black_table", kind: coffee table, height: 0.48, test_only: true}
desk:
  - {id: "Blend Swap CC-BY#biurko3"}
  - {id: "Scopia#kids_wooden_desk", test_only: true}
cabinet:
  - {id: "Blend Swap CC-BY#kitchenLowerCabinet", kind: kitchen cabinet}
  - {id: "Blend Swap CC-BY#kitchenIsland", kind: kitchen cabinet, test_only: true}
  - {id: "Blend Swap CC-0#bedsideTable2", kind: bedside cabinet}
  - {id: "Blend Swap CC-BY#chest", kind: low cabinet, height: 0.72}
  - {id: "Blend Swap CC-BY#dresserWithDrawers", kind: low cabinet, height: 0.7, test_only: true}
wardrobe:
  - {id: "Blend Swap CC-BY#wardrobe"}
  - {id: "Blend Swap CC-BY#wardrobe2", test_only: true}
bookshelf:
  - {id: "Kator Legaz#full-bookcase", height: 1.9, faces: 4500}
stool:
  - {id: "Blend Swap CC-0#stool2"}
  - {id: "Blend Swap CC-BY#green_stool", test_only: true}
bench:
  - {id: "Blend Swap CC-0#bench", height: 0.56}
crib:
  - {id: "Scopia#crib"}
toilet:
  - {id: "Blend Swap CC-0#toiletsUnit"}
  - {id: "Blend Swap CC-BY#toilets_unit_jay_hardy", test_only: true}
sink:
  - {id: "Blend Swap CC-0#washbasin"}
  - {id: "Blend Swap CC-BY#washbasin_jay_hardy", test_only: true}
  - {id: "Blend Swap CC-BY#kitchenSink", kind: kitchen sink}
  - {id: "Blend Swap CC-0#sinkCabinet", kind: kitchen sink, test_only: true}
bathtub:
  - {id: "Blend Swap CC-BY#bath_jay_hardy"}
  - {id: "Scopia#islandBath", test_only: true}
washing machine:
  - {id: "Scopia#clothes_washing_machine"}
refrigerator:
  - {id: "Blend Swap CC-0#largeFridge"}
  - {id: "Blend Swap CC-0#refrigerator", test_only: true}
stove:
  - {id: "Blend Swap CC-BY#largeStove"}
  - {id: "Kator Legaz#propane-stove", test_only: true, height: 0.8}
microwave:
  - {id: "Blend Swap CC-BY#microwave", height: 0.3, faces: 4500}
toaster:
  - {id: "Scopia#toaster"}
kettle:
  - {id: "Blend Swap CC-BY#boiler"}
blender:
  - {id: "Blend Swap CC-BY#kitchenblender"}
coffee maker:
  - {id: "Kator Legaz#coffee-maker"}
cooking pot:
  - {id: "Blend Swap CC-BY#largePan"}
mug:
  - {id: "Kator Legaz#coffee-mug", turn: 70}
bottle:
  - {id: "Scopia#wine_bottle"}
  - {id: "Blend Swap CC-BY#beer_bottle"}
  - {id: "Kator Legaz#red-wine-bottle-01", test_only: true}
cake:
  - {id: "Scopia#birthday_cake"}
hamburger:
  - {id: "Blend Swap CC-BY#hamburger"}
fruit bowl:
  - {id: "Scopia#bowlWithFruits"}
  - {id: "Scopia#apples", test_only: true}
basket:
  - {id: "Scopia#shopping-basket", height: 0.48}
trash can:
  - {id: "Kator Legaz#park-trashcan", height: 0.55}
  - {id: "Kator Legaz#bullet-trash-can"}
  - {id: "Kator Legaz#residential-trashcan", test_only: true, height: 0.65}
broom:
  - {id: "Scopia#broom"}
lamp:
  - {id: "Scopia#little_lamp1"}
  - {id: "Scopia#little_lamp3"}
  - {id: "Scopia#livingroom_lamp1", test_only: true}
  - {id: "Scopia#desk_lamp2", test_only: true}
potted plant:
  - {id: "Scopia#maceta"}
  - {id: "Blend Swap CC-BY#mediumIndoorPlant", faces: 5000}
  - {id: "Blend Swap CC-BY#spatifilum", faces: 6000, test_only: true}
  - {id: "Blend Swap CC-0#cactus", height: 0.55, test_only: true}
vase:
  - {id: "Scopia#jar"}
  - {id: "Scopia#vase3", test_only: true}
candle:
  - {id: "Scopia#candle"}
television:
  - {id: "Scopia#tv", height: 0.6}
  - {id: "Blend Swap CC-0#led_tv", test_only: true, height: 0.65}
laptop:
  - {id: "Blend Swap CC-BY#laptop"}
  - {id: "Kator Legaz#apple-ibook-2001", test_only: true}
printer:
  - {id: "Scopia#inkjet_and_scanner_printer"}
telephone:
  - {id: "Scopia#phone"}
piano:
  - {id: "Blend Swap CC-BY#piano"}
guitar:
  - {id: "Blend Swap CC-0#electricGuitar"}
fireplace:
  - {id: "Scopia#fireplace1"}
fan:
  - {id: "Blend Swap CC-0#tableFan", height: 0.55}
  - {id: "Blend Swap CC-0#riggedFan", test_only: true, height: 0.45, faces: 6000}
radiator:
  - {id: "Blend Swap CC-0#radiator3"}
  - {id: "Blend Swap CC-0#radiator", test_only: true}
speaker:
  - {id: "Blend Swap CC-0#speaker3", height: 0.8, without_glass: true}
radio:
  - {id: "Blend Swap CC-BY#radio", faces: 4500}
camera:
  - {id: "Scopia#reflex_camera"}
clock:
  - {id: "Blend Swap CC-BY#clock", height: 0.2, without_glass: true}
book:
  - {id: "Blend Swap CC-BY#book"}
teddy bear:
  - {id: "Blend Swap CC-0#teddyBear", height: 0.36}
doll:
  - {id: "Scopia#doll", height: 0.32}
rocking horse:
  - {id: "Blend Swap CC-0#caballito"}
toy train:
  - {id: "Blend Swap CC-BY#toyTrain"}
toy car:
  - {id: "Blend Swap CC-BY#carrito-de-madera", turn: 90}
toy airplane:
  - {id: "Blend Swap CC-0#cartoon_biplane", height: 0.14}
chessboard:
  - {id: "Blend Swap CC-BY#chessboard"}
hat:
  - {id: "Scopia#chapeau"}
  - {id: "Scopia#casquette", test_only: true}
helmet:
  - {id: "Scopia#casque"}
shoes:
  - {id: "Scopia#mocassin"}
  - {id: "Scopia#sneakers", faces: 4500, test_only: true}
handbag:
  - {id: "Blend Swap CC-0#handbag"}
backpack:
  - {id: "Blend Swap CC-BY#backpack", height: 0.48}
suitcase:
  - {id: "Blend Swap CC-BY#suitcase", height: 0.55}
basketball:
  - {id: "Blend Swap CC-0#basketball"}
soccer ball:
  - {id: "Blend Swap CC-BY#ballonFoot"}
cardboard box:
  - {id: "Scopia#cardboard-box"}
  - {id: "Scopia#open-cardboard-box", test_only: true, height: 0.34}
barrel:
  - {id: "Blend Swap CC-0#barrel", height: 0.75}
traffic cone:
  - {id: "Scopia#cone"}
fire extinguisher:
  - {id: "Blend Swap CC-0#fireExtinguisher"}
ladder:
  - {id: "Scopia#step-ladder-metal", height: 1.5}
exercise bike:
  - {id: "Scopia#indoor-bike"}
treadmill:
  - {id: "Blend Swap CC-BY#treadmill"}
wheelchair:
  - {id: "Blend Swap CC-BY#wheelchair"}
umbrella:
  - {id: "Blend Swap CC-0#umbrellaFolded"}
whiteboard:
  - {id: "Blend Swap CC-0#whiteBoard"}
water cooler:
  - {id: "Scopia#water_cooler"}
cat:
  - {id: "Scopia#cat"}
  - {id: "Blend Swap CC-BY#siameseCat", test_only: true}
dog:
  - {id: "Scopia#dog"}
  - {id: "Blend Swap CC-BY#bulldog", test_only: true}
bicycle:
  - {id: "Scopia#bicycle", faces: 5000, turn: 90}
stroller:
  - {id: "Scopia#stroller"}
skateboard:
  - {id: "Scopia#skateboard", turn: 90}
christmas tree:
  - {id: "Scopia#christmas_tree", height: 1.5, faces: 6000}
